// Calls to the server, and the one line that tells the reader what went wrong.

export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function say(text = "", kind = "fault") {
  Object.assign(document.getElementById("message"), { textContent: text, className: kind });
}

export async function call(path, token, body) {
  const wrongToken = new Refused("That is not this server's API token. Check it and try again.", 401);
  const headers = new Headers({ "Content-Type": "application/json" });
  try {
    if (token) headers.set("Authorization", `Bearer ${token}`);
  } catch {
    throw wrongToken; // it has characters that no header can carry
  }
  let response, answer;
  try {
    const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
    response = await fetch(path, { headers, signal: AbortSignal.timeout(60_000), ...request });
    answer = await response.json();
  } catch {
    throw new Refused("The server does not answer. Check that tripchoice serve is still running, and try again.");
  }
  if (response.status === 401) throw token ? wrongToken : new Refused("Enter this server's API token.", 401);
  if (!response.ok) throw new Refused(answer.detail, response.status);
  return answer;
}
