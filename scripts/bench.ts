import { cpus, totalmem } from 'node:os';
import { Command, InvalidArgumentError, Option } from 'commander';
import { LAYOUTS, type Layout } from '../test/support/store-layouts.js';
import { benchBackups } from './bench/backups.js';
import { benchChecks } from './bench/checks.js';
import { benchDaemon } from './bench/daemon.js';
import { Home } from './bench/home.js';
import { benchLargeMessage } from './bench/large-message.js';
import { benchLatency } from './bench/latency.js';
import { benchRepairs } from './bench/repairs.js';
import { benchStartUp } from './bench/start-up.js';
import { cachedStore, type StoreSpec } from './bench/stores.js';
import { printHeader, printRows } from './bench/table.js';
import { benchWide } from './bench/wide.js';

const PARTS = ['checks', 'repairs', 'latency', 'backups', 'daemon', 'start-up', 'large-message', 'wide'];
const STORE_PARTS = PARTS.slice(0, 4);
const USUAL_PARTS = PARTS.slice(0, -1);
/** The size that the targets are set for. Above twice that, the peers' repairs take many minutes each. */
const MAIN_SIZE = 500;

interface Options {
  sizes: number[];
  layouts: Layout[];
  seed: number;
  parts: string[];
  runs: number;
  allPeers?: boolean;
  generateOnly?: boolean;
}

const options = new Command('npm run bench --')
  .description(
    'Measures hermes-upkeep beside a repair script, `hermes sessions repair`, Litestream and restic, and prints a Markdown table.',
  )
  .option('--sizes <megabytes...>', 'sizes of the stores (50 500 5000 unless given)', addNumber, [])
  .addOption(
    new Option('--layouts <names...>', 'index layouts')
      .choices(Object.keys(LAYOUTS).filter((name) => name !== 'wordsOnly'))
      .default(['inline', 'externalV3']),
  )
  .option('--seed <number>', 'picks the text of the messages', wholeNumber, 1)
  .addOption(new Option('--parts <names...>', 'what to measure').choices(PARTS).default(USUAL_PARTS))
  .option('--runs <number>', 'each row is the median of this many', wholeNumber, 3)
  .option('--all-peers', "run the peers' repairs and backups on stores above 1,000 MB too")
  .option('--generate-only', 'fill .cache/bench with the stores, and measure nothing')
  .parse()
  .opts<Options>();

const sizes = options.sizes.length > 0 ? options.sizes.toSorted((a, b) => a - b) : [50, MAIN_SIZE, 5000];
const specs: StoreSpec[] = options.layouts.flatMap((layout) =>
  sizes.map((megabytes) => ({ layout, megabytes, seed: options.seed })),
);
const wants = (part: string): boolean => options.parts.includes(part);

if (options.generateOnly) for (const spec of specs) cachedStore(spec);
else await bench();

async function bench(): Promise<void> {
  if (STORE_PARTS.some(wants)) for (const spec of specs) cachedStore(spec);
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(
    `${cpus().length} cores of ${cpus()[0]?.model}, ${memory}, Node ${process.versions.node}, seed ${options.seed}\n`,
  );
  printHeader();
  for (const layout of wants('daemon') ? options.layouts.slice(-1) : []) {
    await benchDaemon({ layout, megabytes: MAIN_SIZE, seed: options.seed }, options.runs);
  }
  if (wants('start-up')) await benchStartUp();
  printRows();
  for (let run = 0; run < options.runs; run++) {
    await benchStores();
    if (wants('large-message'))
      for (const layout of options.layouts) await benchLargeMessage({ layout, megabytes: 10, seed: options.seed });
    if (wants('wide')) await benchWide();
  }
  printRows();
}

async function benchStores(): Promise<void> {
  if (!STORE_PARTS.some(wants)) return;
  const routineCpuMs = new Map<Layout, number>();
  for (const spec of specs) {
    await Home.use(spec, async (home) => {
      if (wants('checks')) {
        const cpuMs = await benchChecks(home, routineCpuMs.get(spec.layout));
        if (spec.megabytes === MAIN_SIZE) routineCpuMs.set(spec.layout, cpuMs);
      }
      const withPeers = options.allPeers || spec.megabytes <= 2 * MAIN_SIZE;
      if (wants('repairs')) await benchRepairs(home, withPeers);
      if (
        wants('latency') &&
        spec === specs.findLast(({ layout, megabytes }) => layout === specs[0]?.layout && megabytes <= MAIN_SIZE)
      ) {
        await benchLatency(home);
      }
      if (wants('backups')) await benchBackups(home, withPeers);
    });
  }
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

function addNumber(text: string, earlier: number[]): number[] {
  return [...earlier, wholeNumber(text)];
}
