import { BlockList, isIP } from 'node:net';

/** Loopback, private and link-local ranges, and the one that Tailscale uses. */
const LOCAL_RANGES = [
  '0.0.0.0/32',
  '127.0.0.0/8',
  '10.0.0.0/8',
  '172.16.0.0/12',
  '192.168.0.0/16',
  '169.254.0.0/16',
  '100.64.0.0/10',
  '::/127',
  'fc00::/7',
  'fe80::/10',
];
const LOCAL_NAME = /^[^.]+$|\.(localhost|local|lan|internal|home\.arpa|ts\.net)$/;
/** The providers whose addresses Hermes's setup writes into the config, and others that people often add. */
const CLOUD_DOMAINS = `openrouter.ai nousresearch.com openai.com chatgpt.com anthropic.com googleapis.com azure.com
  githubcopilot.com deepseek.com x.ai z.ai bigmodel.cn moonshot.ai moonshot.cn kimi.com minimax.io minimaxi.com qwen.ai
  aliyuncs.com stepfun.ai arcee.ai gmi-serving.com nvidia.com opencode.ai kilo.ai huggingface.co xiaomimimo.com
  tencentmaas.com ollama.com deepinfra.com fireworks.ai novita.ai upstage.ai groq.com mistral.ai together.xyz`.split(
  /\s+/,
);

const localRanges = new BlockList();
for (const [network = '', bits] of LOCAL_RANGES.map((range) => range.split('/'))) {
  localRanges.addSubnet(network, Number(bits), familyOf(network));
}

/** Whether a URL names this machine or one on the operator's own network. It goes by the text, and asks no DNS. */
export function isLocalAddress(url: string): boolean {
  const host = URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$|\.$/g, '') : '';
  return isIP(host) ? localRanges.check(host, familyOf(host)) : LOCAL_NAME.test(host);
}

export function isCloudService(url: string): boolean {
  const host = `.${new URL(url).hostname}`;
  return CLOUD_DOMAINS.some((domain) => host.endsWith(`.${domain}`));
}

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return address.includes(':') ? 'ipv6' : 'ipv4';
}
