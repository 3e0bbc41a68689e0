import { basename } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { openPromise } from 'yauzl';
import { type Format, formatOf } from '../../hermes/keys/places.js';
import { MIB } from '../../system/files.js';
import { oneLine } from '../../system/text.js';
import type { Find } from './file.js';

/** Looks into the key files of one of Hermes's backups. Nothing else is unpacked. */
export async function scanZip(path: string, scan: (bytes: Buffer, format: Format) => Find[]): Promise<Find[]> {
  const finds: Find[] = [];
  const zip = await openPromise(path);
  for await (const entry of zip.eachEntry()) {
    const format = formatOf(basename(entry.fileName));
    if (!format || format === 'zip' || entry.fileName.endsWith('/') || entry.uncompressedSize > MIB) continue;
    const bytes = await buffer(await zip.openReadStreamPromise(entry));
    finds.push(...scan(bytes, format).map((find) => ({ ...find, place: oneLine(entry.fileName, 128) })));
  }
  return finds;
}
