// Takes the secrets out of a job's text. The text may be half-written, so this goes by lines.

export const MASK = "********";

const SECRET_KEY =
  /pass(w|phrase|$)|secret|token|(?<![a-z])auth(?!or\b)|basicauth\.(?!user)|credentials$|cookies?$|(?<![a-z])key$|apikey|proxy$|custom\.(headers|query)|login($|\.)|parse\.code|render\.actions|(mongodb|redis)\.url/i;
const SECRET_PARAMETER = /pass|pwd|secret|token|auth(?!or\b)|cookie|session|signature|key$/i;
const KEY = /(?<![\w./-])([\w.-]+)["']?[ \t]*:(?!\/\/)/g;
const PAIR = /(?<![\w.-])([\w.-]+)=([^&"'\t]+)/g;
const LOGIN = /(?<=:\/\/)(?:[^\s/@:]*:(?!\d+\/)\S*|[^\s/]+)(?=@)/g;
// Their keys are the user's own names, such as a field `token`, and their values are selectors.
const OWN_NAMES = ["extractors", "filters"];

export function withoutSecrets(text) {
  const kept = [];
  let section, secretIndent;
  for (const line of text.split("\n")) {
    const indent = line.match(/^[\s#]*/)[0].length;
    const goesOn = indent > secretIndent || (indent === secretIndent && /^[\s#]*[-\]}]/.test(line));
    if (goesOn || (secretIndent !== undefined && !line.trim())) continue;
    section = line.match(/^(\w+):/)?.[1] ?? section;
    const hasOwnNames = OWN_NAMES.includes(section);
    const key = [...line.matchAll(KEY)].find(
      ({ 0: written, 1: name, index }) =>
        SECRET_KEY.test(name) &&
        (name.includes(".") || !hasOwnNames) &&
        !/^\s*(true|false)\b/.test(line.slice(index + written.length)),
    );
    secretIndent = key && indent;
    const rest = key ? `${line.slice(0, key.index + key[0].length)} ${MASK}` : line;
    const pair = (whole, name) => (SECRET_PARAMETER.test(name) ? `${name}=${MASK}` : whole);
    kept.push(hasOwnNames ? rest : rest.replace(LOGIN, MASK).replace(PAIR, pair));
  }
  return kept.join("\n");
}

/** An error for each line that still has a mask, other than a comment. */
export function maskErrors(text) {
  const detail = "This secret was not kept. Write it again in place of the asterisks.";
  const isMasked = (line) => line.includes(MASK) && !/^\s*#/.test(line);
  return text
    .split("\n")
    .flatMap((line, index) => (isMasked(line) ? { line: index + 1, detail } : []));
}
