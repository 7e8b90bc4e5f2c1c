// Pipes a TraceProcessorRpcStream from stdin through Perfetto's WebAssembly trace processor to
// stdout. The engine expects to be a web worker, so this supplies the little of one that it uses.
// Usage: node perfetto_engine.js ENGINE_DIRECTORY
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const engineFile = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));

const worker = {
  console: { log: console.error, warn: console.error, error: console.error },
  crypto: require("crypto").webcrypto,
  location: { href: "file:///engine" },
  Uint8Array,
  TextDecoder,
  TextEncoder,
  performance,
  setTimeout,
  clearTimeout,
  WorkerGlobalScope: function () {},
  importScripts() {},
  XMLHttpRequest: class {
    open(_method, url) {
      this.url = url;
    }
    send() {
      this.response = engineFile(this.url);
    }
  },
};
worker.self = worker;
vm.runInNewContext(engineFile("engine_bundle.js").toString(), worker);

const replies = [];
const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
worker.onmessage({ data: port });

const requests = [];
process.stdin.on("data", (bytes) => requests.push(bytes));
process.stdin.on("end", () => {
  port.onmessage({ data: new Uint8Array(Buffer.concat(requests)) });
  process.stdout.write(Buffer.concat(replies));
});
