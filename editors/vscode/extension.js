const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("tc").get("path"), args: ["lsp"] };
  client = new LanguageClient("tc", "tc", server, {
    documentSelector: [{ scheme: "file", language: "tl" }, { scheme: "untitled", language: "tl" }],
    synchronize: { fileEvents: workspace.createFileSystemWatcher("**/*.tl") },
  });
  return client.start();
};

exports.deactivate = () => client?.stop();
