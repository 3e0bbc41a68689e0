/** One change to the machine. `--dry-run` prints the words and stops there. */
export interface Step {
  /** An order, such as "Write FILE". None for tidying that mostly finds nothing to do. */
  words?: string;
  run(): Promise<unknown>;
}
