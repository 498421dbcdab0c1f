// usage: node sdk.js create|exec|list|delete [NAME [COMMAND]]
// Blaxel's own SDK as a client. The caller's BL_* variables must point it at the stand-in.
const [verb, name, command] = process.argv.slice(2);
for (const variable of ["BL_API_URL", "BL_RUN_URL"])
  if (new URL(process.env[variable]).hostname !== "127.0.0.1")
    throw new Error(`${variable} is not on loopback`);
// Without these it reports home, and dials Blaxel's edge whatever the URLs say.
Object.assign(process.env, { DO_NOT_TRACK: "1", BL_DISABLE_H2: "1" });
const { SandboxInstance } = await import("@blaxel/core");

const verbs = {
  async create() {
    const envs = [{ name: "PASSWORD", value: "hush-hush" }];
    await SandboxInstance.create({
      name,
      envs,
      region: "us-pdx-1",
      labels: { by: "sdk" },
    });
  },
  async exec() {
    const sandbox = await SandboxInstance.get(name);
    const { stdout, exitCode } = await sandbox.process.exec({
      command,
      waitForCompletion: true,
    });
    process.stdout.write(stdout);
    process.exitCode = exitCode;
  },
  async list() {
    for await (const sandbox of await SandboxInstance.list())
      console.log(sandbox.metadata.name);
  },
  delete: () => SandboxInstance.delete(name),
};
await verbs[verb]();
