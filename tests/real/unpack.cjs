// Unpacks each archive of a folder as npm, Yarn 1 and pnpm do, and prints the files that each gets as a line of JSON.
// A whole install takes a second, so this calls the unpackers inside those clients.
const fs = require("fs");
const path = require("path");
const { Readable } = require("stream");
const vm = require("vm");
const { gunzipSync } = require("zlib");

const [lib, folder, scratch] = process.argv.slice(2);
const text = (name) => fs.readFileSync(path.join(lib, name), "utf8");

function load(source) {
  const module = {};
  new Function("module", "require", "__dirname", source.replace(/^#!.*/, ""))(module, require, lib);
  return module.exports;
}

// For a file that is named as the package's folder, Yarn would look at the root's parent for ever.
const lstat = fs.lstat;
fs.lstat = (name, ...rest) => (name === "/" ? rest.at(-1)(new Error("no such package")) : lstat(name, ...rest));

const tar = require(path.join(lib, "node_modules/npm/node_modules/tar"));
const yarn = load(text("cli.js").replace(/__webpack_require__\(__webpack_require__\.s = \d+\)/, "__webpack_require__"));
const YarnFetcher = yarn(yarn.m.findIndex((module) => /\.createExtractor = /.test(module))).default;
const pnpm = load(`const __commonJS = (wrapped) => Object.values(wrapped)[0];
  ${text("node_modules/pnpm/dist/worker.js").match(/^var require_parseTarball = [^]*?^\}\);/m)[0]}
  require_parseTarball(module.exports = {});`);

function filesIn(root) {
  const files = fs.readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((entry) => path.join(entry.parentPath, entry.name));
  return paths.map((file) => [path.relative(root, file), fs.readFileSync(file, "latin1")]);
}

// npm decodes each piece of a header by itself, and the network decides where pieces end.
const npm = (piece) => (bytes, cwd) => {
  const unpack = tar.x({ cwd, sync: true, strip: 1, noMtime: true, filter: (_, entry) => /File$/.test(entry.type) });
  for (let at = 0; at < bytes.length; at += piece) unpack.write(bytes.subarray(at, at + piece));
  unpack.end();
  return filesIn(cwd);
};

const UNPACKERS = {
  npm: npm(1 << 20),
  "npm in pieces": npm(512),
  async yarn(bytes, dest) {
    const config = { reporter: { lang: String, warn() {} } };
    const fetcher = new YarnFetcher(dest, { reference: "a.tgz", registry: "npm" }, config);
    await new Promise((resolve, reject) => {
      // Some archives make it stop with nothing left to wait for, or throw where nothing catches.
      for (const event of ["beforeExit", "uncaughtException"]) {
        process.removeAllListeners(event).on(event, () => setImmediate(reject));
      }
      Readable.from([bytes]).pipe(fetcher.createExtractor(resolve, reject).extractorStream).on("error", reject);
    });
    return filesIn(dest);
  },
  pnpm(bytes) {
    // A negative size makes it go round for ever.
    const { files } = vm.runInNewContext("pnpm.parseTarball(bytes)", { pnpm, bytes }, { timeout: 200 });
    const content = ({ offset, size }) => bytes.toString("latin1", offset, offset + size);
    return [...files].map(([name, place]) => [path.join("/", name).slice(1), content(place)]);
  },
};

async function main() {
  for (const name of fs.readdirSync(folder)) {
    const bytes = gunzipSync(fs.readFileSync(path.join(folder, name)));
    for (const [client, unpack] of Object.entries(UNPACKERS)) {
      const root = fs.mkdtempSync(path.join(scratch, "package-"));
      // An archive that a client refuses installs nothing.
      const files = await (async () => unpack(bytes, root))().catch(() => []);
      console.log(JSON.stringify({ name, client, files: Object.fromEntries(files) }));
      fs.rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    }
  }
}

// Yarn may still be busy with an archive that it gave up.
main().then(() => process.stdout.end(process.exit));
