/** A setting outside the baseline that opens a way in or out. */
export interface Hazard {
  /** The config key, variable or file. */
  key: string;
  risk: string;
  fix: string;
  /** Healthy setups have it too, so it is a fault only when it is new or has grown. */
  isCommon?: boolean;
  /** How much of it there is. Default 1. */
  size?: number;
}
