// Plays an editor with the Agent Client Protocol's SDK, which checks every message against its schema.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import { PROTOCOL_VERSION, client, methods, ndJsonStream } from "@agentclientprotocol/sdk";

const input = JSON.parse(process.argv[2]);
const agent = spawn(input.program, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
const seen = { modes: [], approved: [], calls: [], text: "", stops: [] };

await client({ name: "test" })
  .onRequest(methods.client.session.requestPermission, ({ params }) => {
    const { type, path, newText } = params.toolCall.content[0];
    seen.approved.push({ type, path, newText });
    const { optionId } = params.options.find((option) => option.kind === "allow_once");
    return { outcome: { outcome: "selected", optionId } };
  })
  .onNotification(methods.client.session.update, ({ params: { update } }) => {
    if (update.sessionUpdate === "current_mode_update") seen.modes.push(update.currentModeId);
    if (update.sessionUpdate === "agent_message_chunk") seen.text += update.content.text;
    if (["completed", "failed"].includes(update.status)) seen.calls.push(update.status);
  })
  .connectWith(ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (peer) => {
    await peer.request(methods.agent.initialize, { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
    const { sessionId } = await peer.request(methods.agent.session.new, { cwd: process.cwd(), mcpServers: [] });
    for (const modeId of ["plan", "build"]) {
      await peer.request(methods.agent.session.setMode, { sessionId, modeId });
      const prompt = [{ type: "text", text: input[modeId] }];
      seen.stops.push((await peer.request(methods.agent.session.prompt, { sessionId, prompt })).stopReason);
    }
  });

agent.stdin.end();
console.log(JSON.stringify(seen));
