const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("cnnspec").get("path"), args: ["lsp"] };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "cnnspec" }));
  client = new LanguageClient("cnnspec", "cnnspec", server, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
