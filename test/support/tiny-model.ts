const WIDTH = 32;
const ALIGNMENT = 32;
const [UINT32, INT32, FLOAT32, STRING, ARRAY] = [4, 5, 6, 8, 9];

const u32 = (value: number) => Buffer.from(new Uint32Array([value]).buffer);
const u64 = (value: number) => Buffer.from(new BigUint64Array([BigInt(value)]).buffer);
const f32 = (value: number) => Buffer.from(new Float32Array([value]).buffer);
const text = (value: string) => Buffer.concat([u64(value.length), Buffer.from(value)]);
const list = (type: number, items: Buffer[]) => [u32(ARRAY), u32(type), u64(items.length), ...items];

/** A GGUF file of one layer with no knowledge in it: the least that llama.cpp will load and serve. */
export function tinyModel(trainedWindow: number): Buffer {
  const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`);
  const tokens = ['<unk>', '<s>', '</s>', ...bytes];
  const settings = Object.entries({
    'general.architecture': [u32(STRING), text('llama')],
    'llama.context_length': [u32(UINT32), u32(trainedWindow)],
    'llama.embedding_length': [u32(UINT32), u32(WIDTH)],
    'llama.feed_forward_length': [u32(UINT32), u32(WIDTH)],
    'llama.block_count': [u32(UINT32), u32(1)],
    'llama.attention.head_count': [u32(UINT32), u32(1)],
    'llama.attention.layer_norm_rms_epsilon': [u32(FLOAT32), f32(1e-5)],
    'tokenizer.ggml.model': [u32(STRING), text('llama')],
    'tokenizer.ggml.tokens': list(STRING, tokens.map(text)),
    'tokenizer.ggml.token_type': list(INT32, [2, 3, 3, ...bytes.map(() => 6)].map(u32)),
  });
  const squares = ['attn_q', 'attn_k', 'attn_v', 'attn_output', 'ffn_gate', 'ffn_up', 'ffn_down'];
  const shapes: [string, number[]][] = [
    ['token_embd', [WIDTH, tokens.length]],
    ['output_norm', [WIDTH]],
    ['blk.0.attn_norm', [WIDTH]],
    ['blk.0.ffn_norm', [WIDTH]],
    ...squares.map((name): [string, number[]] => [`blk.0.${name}`, [WIDTH, WIDTH]]),
  ];
  let size = 0;
  const tensors = shapes.flatMap(([name, shape]) => {
    const offset = size;
    size += shape.reduce((product, length) => product * length, 4);
    return [text(`${name}.weight`), u32(shape.length), ...shape.map(u64), u32(0), u64(offset)];
  });
  const head = Buffer.concat([
    ...[Buffer.from('GGUF'), u32(3), u64(shapes.length), u64(settings.length)],
    ...settings.flatMap(([key, value]) => [text(key), ...value]),
    ...tensors,
  ]);
  return Buffer.concat([head], Math.ceil(head.length / ALIGNMENT) * ALIGNMENT + size);
}
