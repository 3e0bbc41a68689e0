// Preloaded into every Node process that a test starts outside the box, so that none can reach a real server.
import { Socket } from 'node:net';

const connect = Socket.prototype.connect;

Socket.prototype.connect = function (...args) {
  const [first, second] = args.flat();
  const host = typeof first === 'object' ? first.host : second;
  if (typeof host !== 'string' || /^(localhost|::1|127(\.\d+){3})$/.test(host)) return connect.apply(this, args);
  setImmediate(() => this.destroy(Object.assign(new Error(`connect ENETUNREACH ${host}`), { code: 'ENETUNREACH' })));
  this.connecting = true;
  return this;
};
