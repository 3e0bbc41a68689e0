export interface Row {
  measure: string;
  store?: string;
  ours: string;
  peer?: string;
  target?: string;
  met?: boolean;
}

/** Prints each row as it comes, since a whole run takes minutes. */
export function printHeader(): void {
  console.log('| Measure | Store | hermes-upkeep | Beside it | Target | Result |\n|---|---|---|---|---|---|');
}

export function printRow({ measure, store = '', ours, peer = '', target = '', met }: Row): void {
  const result = met === undefined ? '' : met ? 'met' : '**missed**';
  console.log(`| ${[measure, store, ours, peer, target, result].join(' | ')} |`);
}

export function time(ms: number): string {
  if (ms < 100) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  return `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s`;
}

export function times(ratio: number): string {
  return `${ratio.toFixed(1)}x`;
}
