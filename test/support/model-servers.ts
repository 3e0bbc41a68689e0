/** What each kind of model server answers, by path, for `FakeModel.routes`. Fields are named as in each one's source or manual. */
export type Routes = Record<string, unknown>;

const list = (...data: object[]) => ({ object: 'list', data: data.map((card) => ({ object: 'model', ...card })) });

/** As llama-server b9222 answers when it serves one model. */
export function llamaCpp(model: string, perSlot: number, slots = 4): Routes {
  return {
    '/v1/models': list({ id: model, owned_by: 'llamacpp', meta: { n_ctx: perSlot, n_ctx_train: 262_144 } }),
    '/props': { default_generation_settings: { n_ctx: perSlot }, total_slots: slots, model_alias: model },
  };
}

export function vllm(windows: Record<string, number>): Routes {
  const cards = Object.entries(windows).map(([id, max_model_len]) => ({
    id,
    owned_by: 'vllm',
    parent: null,
    max_model_len,
  }));
  return {
    '/v1/models': list(...cards, { id: 'adapter', owned_by: 'vllm', parent: cards[0].id, max_model_len: null }),
  };
}

/** Its limit on input is the smaller of the window and the token pool, less 1, less 5. */
export function sglang(model: string, window: number, pool: number, infoPath = '/server_info'): Routes {
  return {
    '/v1/models': list({ id: model, owned_by: 'sglang', max_model_len: window }),
    [infoPath]: { max_total_num_tokens: pool, max_req_input_len: Math.min(window, pool) - 6 },
  };
}

/** `running` is the model's entry in /api/ps, if it is loaded. */
export function ollama(model: string, running?: { context_length?: number }, numCtx?: number): Routes {
  return {
    '/v1/models': list({ id: model, owned_by: 'library' }),
    '/api/ps': { models: running ? [{ name: model, model, size_vram: 1, ...running }] : [] },
    '/api/show': {
      parameters: `${numCtx ? `${'num_ctx'.padEnd(31)}${numCtx}\n` : ''}${'temperature'.padEnd(31)}0.6`,
      model_info: { 'general.architecture': 'qwen3', 'qwen3.context_length': 262_144 },
    },
  };
}

export function lmStudio(key: string, loaded?: number): Routes {
  const loaded_instances = loaded ? [{ id: key, config: { context_length: loaded, parallel: 4 } }] : [];
  return {
    '/v1/models': list({ id: key, owned_by: 'organization_owner' }),
    '/api/v1/models': { models: [{ type: 'llm', key, loaded_instances, max_context_length: 262_144 }] },
  };
}

/** It answers 200 on the paths that it lacks. */
export function olderLmStudio(id: string, loaded: number): Routes {
  return {
    '/v1/models': list({ id, owned_by: 'organization_owner' }),
    '/api/v1/models': { error: 'Unexpected endpoint or method. (GET /api/v1/models)' },
    '/api/v0/models': list({ id, state: 'loaded', max_context_length: 262_144, loaded_context_length: loaded }),
  };
}

export function serveAs(server: { routes: Map<string, unknown> }, routes: Routes): void {
  server.routes.clear();
  for (const [path, body] of Object.entries(routes)) server.routes.set(path, body);
}
