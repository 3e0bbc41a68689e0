import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

/** An HTTP server in the test's own process. */
export abstract class FakeServer {
  /** Where its clients find it: `http://127.0.0.1:PORT`. */
  url = '';
  readonly #server = createServer((request, response) => {
    buffer(request)
      .then((body) => this.handle(request, body, response))
      .catch((error) => response.destroy(error));
  });

  protected abstract handle(request: IncomingMessage, body: Buffer, response: ServerResponse): Promise<void>;

  /** Listens on a free loopback port, or on its old one after `close`. */
  async listen(): Promise<this> {
    await once(this.#server.listen(this.url ? Number(new URL(this.url).port) : 0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return this;
  }

  /** Listens on a unix socket, for a relay that has another network namespace. */
  async listenOnSocket(path: string): Promise<void> {
    await once(this.#server.listen(path), 'listening');
    chmodSync(path, 0o666);
  }

  async close(): Promise<void> {
    if (!this.#server.listening) return;
    this.#server.close().closeAllConnections();
    await once(this.#server, 'close');
  }
}

export function sendJson(response: ServerResponse, status: number, body: unknown, headers = {}): void {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
}
