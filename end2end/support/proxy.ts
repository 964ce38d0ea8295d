import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** Passes connections on to a server, until it is cut. */
export class Proxy {
  private isCut = false;
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer((client) => this.pass(client));

  constructor(private readonly target: string) {}

  get url() {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
  }

  cut() {
    this.isCut = true;
    for (const socket of this.sockets) socket.destroy();
  }

  mend() {
    this.isCut = false;
  }

  close() {
    this.cut();
    this.server.close();
  }

  private pass(client: Socket) {
    if (this.isCut) return client.destroy();
    const upstream = connect(Number(new URL(this.target).port), "127.0.0.1");
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      this.sockets.add(from);
      from.on("error", () => to.destroy());
      from.on("close", () => this.sockets.delete(from));
      from.pipe(to);
    }
  }
}
