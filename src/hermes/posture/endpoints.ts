import { isRecord } from '../../system/text.js';
import { mainEndpoint } from '../context/endpoint.js';
import { configOf, type Setup, variableOf } from './setup.js';

/** Each section that sends conversations off the operator's own network, with the host or provider that gets them. */
export function cloudEndpoints(setup: Setup): { key: string; name: string }[] {
  const config = configOf(setup);
  const auxiliary = Object.entries(isRecord(config.auxiliary) ? config.auxiliary : {});
  const others: [string, unknown][] = [
    ...['delegation', 'fallback_model', 'fallback_providers'].flatMap((key) =>
      [config[key]].flat().map((section): [string, unknown] => [key, section]),
    ),
    ...auxiliary.map(([task, section]): [string, unknown] => [`auxiliary.${task}`, section]),
  ];
  const sections: [string, unknown][] = [
    ['model', config.model],
    ...others.filter(([, section]) => hasOwnServer(section)),
  ];
  return sections.flatMap(([key, model]) => {
    const { isLocal, baseUrl, provider } = mainEndpoint({ ...config, model }, (name) => variableOf(setup, name));
    // With a local address and no provider, Hermes still sends its summaries to OpenRouter.
    if (isLocal && key === 'model' && provider === 'auto')
      return [{ key, name: 'OpenRouter for side tasks, until its provider is `custom`' }];
    return isLocal ? [] : [{ key, name: baseUrl ? new URL(baseUrl).host : `the provider ${provider}` }];
  });
}

/** Without one a section follows the main model. */
function hasOwnServer(section: unknown): boolean {
  return isRecord(section) && (Boolean(section.base_url) || !/^(?:auto|main|)$/i.test(String(section.provider ?? '')));
}
