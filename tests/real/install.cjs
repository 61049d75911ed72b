// Installs each tarball that is named, as npm does, into a folder beside it. Starting npm takes longer than that.
const fs = require("fs");
const path = require("path");

const [lib, ...tarballs] = process.argv.slice(2);
const Arborist = require(path.join(lib, "node_modules/npm/node_modules/@npmcli/arborist"));
const pacote = require(path.join(lib, "node_modules/npm/node_modules/pacote"));

// npm follows a shrinkwrap only where a registry's page or a project's lockfile says that there is one.
const read = pacote.manifest;
pacote.manifest = (...asked) => read(...asked).then((own) => ({ ...own, _hasShrinkwrap: own.shrinkwrapped }));

// A package that npm refuses installs nothing.
for (const event of ["uncaughtException", "unhandledRejection"]) process.on(event, () => {});

async function main() {
  for (const tarball of tarballs) {
    const root = `${tarball}.npm`;
    fs.mkdirSync(root);
    const dependencies = { a: `file:${tarball}` };
    fs.writeFileSync(path.join(root, "package.json"), JSON.stringify({ dependencies }));
    const options = { path: root, cache: path.join(root, "cache"), offline: true, audit: false };
    // The second install starts from the lockfile that the first one wrote.
    for (const _ of [1, 2]) await new Arborist(options).reify(options).catch(() => {});
  }
}

main().then(() => console.log("done"));
