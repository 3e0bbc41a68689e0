import { DAY, HOUR } from '../../system/duration.js';
import { wallClock } from '../../system/wall-clock.js';

const boundaries = new Map<string, number>();
const BOUNDARIES_KEPT = 1000;

/**
 * The first time after `after` that the clocks of a zone reach `hour`; with no zone, the machine's. It comes once on
 * every day: an hour that a clock change repeats counts the first time, and one that it skips when the clocks jump.
 */
export function nextBoundary(after: number, hour: number, zone: string | undefined): number {
  // No zone is a whole day ahead of UTC or behind it.
  for (let day = Math.floor(after / DAY) - 1; ; day++) {
    const boundary = boundaryOn(day, hour, zone);
    if (boundary > after) return boundary;
  }
}

function boundaryOn(day: number, hour: number, zone: string | undefined): number {
  const key = `${day} ${hour} ${zone}`;
  const known = boundaries.get(key);
  if (known !== undefined) return known;
  const wanted = day * DAY + hour * HOUR;
  const [earlier = 0, later = 0] = [wanted - DAY, wanted + DAY]
    .map((near) => wanted - (wallClock(near, zone) - near))
    .sort((a, b) => a - b);
  const boundary = wallClock(earlier, zone) >= wanted ? earlier : later;
  if (boundaries.size >= BOUNDARIES_KEPT) boundaries.clear();
  boundaries.set(key, boundary);
  return boundary;
}
