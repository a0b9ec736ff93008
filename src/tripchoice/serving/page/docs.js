// The API docs are open to all, so a guarded server's example is fetched only once the reader gives the token.
import { call, say } from "./server.js";

const spec = await call("openapi.json").catch((error) => say(error.message));
const request = spec?.paths["/rank"].post.requestBody.content["application/json"];

async function showExample(system, token) {
  try {
    request.example = (await call("examples", token)).searches[0].body;
  } catch (error) {
    return say(error.message);
  }
  system.specActions.updateSpec(JSON.stringify(spec));
  system.oas3Actions.setRequestBodyValue({
    value: JSON.stringify(request.example, null, 2),
    pathMethod: ["/rank", "post"],
  });
  say();
}

const authorize = (original, system) => (schemes) => {
  showExample(system, schemes.token.value.trim());
  return original(schemes);
};

if (spec) {
  if (!request.example) {
    request.example = { note: "Press Authorize and give the API token. An example for this model then appears here." };
  }
  SwaggerUIBundle({
    spec,
    dom_id: "#docs",
    validatorUrl: null,
    plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize } } } })],
  });
}
