import { InvalidArgumentError, Option } from 'commander';
import { DAY, parseDuration } from '../system/duration.js';

/** An option such as `--for 2h`, whose value is in milliseconds. */
export function durationOption(flags: string, description: string, fallback: string): Option {
  return new Option(flags, description).default(parse(fallback), fallback).argParser(parse);
}

function parse(text: string): number {
  const ms = parseDuration(text);
  if (!ms || ms > 365 * DAY) throw new InvalidArgumentError('Expected a length of time up to 365d, such as 30m or 2h.');
  return ms;
}
