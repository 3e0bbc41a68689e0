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

const localRanges = new BlockList();
for (const [network = '', bits] of LOCAL_RANGES.map((range) => range.split('/'))) {
  localRanges.addSubnet(network, Number(bits), familyOf(network));
}

/** Whether a URL names this machine or one on the operator's own network. It goes by the text, and asks no DNS. */
export function isLocalAddress(url: string): boolean {
  const host = URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$|\.$/g, '') : '';
  return isIP(host) ? localRanges.check(host, familyOf(host)) : LOCAL_NAME.test(host);
}

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return address.includes(':') ? 'ipv6' : 'ipv4';
}
