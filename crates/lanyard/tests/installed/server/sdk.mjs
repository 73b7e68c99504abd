// Uses OpenCode's SDK as its users do, and prints what it saw.
import { readFileSync } from "node:fs";
import { createOpencode, createOpencodeClient } from "@opencode-ai/sdk";
import { createOpencodeClient as createNewerClient } from "@opencode-ai/sdk/v2";

const prompts = JSON.parse(process.argv[2]);
const { server } = await createOpencode({ port: 0, timeout: 120_000, config: { permission: { edit: "ask" } } });
process.on("exit", () => server.close());
const client = createOpencodeClient({ baseUrl: server.url, throwOnError: true });
const newer = createNewerClient({ baseUrl: server.url, throwOnError: true });

const { stream } = await client.event.subscribe();
async function next(wanted) {
  for (;;) {
    const { value, done } = await stream.next();
    if (done) throw new Error("the event stream ended");
    if (wanted(value)) return value.properties;
  }
}
await next((event) => event.type === "server.connected");

const path = { id: (await client.session.create({ body: { title: "from the SDK" } })).data.id };
const prompt = (text) => client.session.prompt({ path, body: { parts: [{ type: "text", text }] } });
const file = () => readFileSync("src/app.txt", "utf8");

const editing = prompt(prompts.edit);
const ask = await next((event) => event.type === "permission.asked");
const asked = (await newer.permission.list()).data.map((request) => request.permission);
await client.postSessionIdPermissionsPermissionId({ path: { ...path, permissionID: ask.id }, body: { response: "once" } });
const { info, parts } = (await editing).data;
await next((event) => event.type === "session.idle");
const edited = file();

const stalling = prompt(prompts.stall);
await next((event) => event.properties.part?.text === "Thinking");
await client.session.abort({ path });
const aborted = (await stalling).data.info.error.name;

await client.session.revert({ path, body: { messageID: info.parentID } });
const reverted = file();
await newer.session.unrevert({ sessionID: path.id });

const answer = parts.find((part) => part.type === "text").text;
const roles = (await client.session.messages({ path })).data.map((message) => message.info.role);
console.log(JSON.stringify({ asked, answer, edited, aborted, reverted, restored: file(), roles }));
process.exit(0);
