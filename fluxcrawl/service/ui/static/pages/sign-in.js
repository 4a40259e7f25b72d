// Asks for a key.

import { call, key } from "../api.js";
import { h } from "../dom.js";
import { field, form, showErrors } from "../parts/forms.js";
import { callout, prose } from "../parts/notices.js";

const HINT =
  "The operator's key is `FLUXCRAWL_API_KEY`, or was shown when the service first started. " +
  "It is kept only in this tab.";

export function signInPage(onSignedIn, wasRefused) {
  const input = h("input", {
    id: "key",
    type: "password",
    autocomplete: "off",
    "data-focus": true,
  });
  const refuse = (message) => {
    showErrors(input, [message]);
    input.select();
  };
  const submit = async () => {
    const bearer = input.value.trim();
    if (!bearer) return refuse("Enter your key.");
    if (/[^ -~]/.test(bearer))
      return refuse("This is not a key: it has a character that no key has.");
    try {
      await call("GET", "/me", { bearer });
    } catch (problem) {
      if (problem.status === 401) return refuse(problem.message);
      throw problem;
    }
    key.set(bearer);
    onSignedIn();
  };
  const fields = [
    h("h1", "Sign in"),
    wasRefused && callout("warn", "Your key no longer works. It may have been revoked."),
    field("API key", input, prose(HINT)),
  ];
  const content = h(
    "div.card.padded.sign-in",
    form(submit, fields, h("button.primary", "Sign in")),
  );
  return { title: "Sign in", content };
}
