// Writes a JSON value as YAML.

const PLAIN = /^[A-Za-z/][\w./=?&%~+-]*(?:[ :][\w./=?&%~+-]+)*$/;
const KEYWORD = /^(?:y|n|yes|no|on|off|true|false|null)$/i;
// JSON leaves these as they are, but YAML takes them for line breaks, or refuses them.
const UNPRINTABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function toYaml(value) {
  return `${lines(value).join("\n")}\n`;
}

function lines(value) {
  if (!isBlock(value)) return [scalar(value)];
  if (Array.isArray(value))
    return value.flatMap((item) => lines(item).map((line, at) => (at ? "  " : "- ") + line));
  const given = Object.entries(value).filter(([, item]) => item !== undefined);
  return given.flatMap(([key, item]) =>
    isBlock(item)
      ? [`${scalar(key)}:`, ...lines(item).map((line) => `  ${line}`)]
      : `${scalar(key)}: ${scalar(item)}`,
  );
}

const isBlock = (value) =>
  typeof value === "object" && Object.values(value ?? {}).some((item) => item !== undefined);

function scalar(value) {
  if (typeof value === "string" && PLAIN.test(value) && !KEYWORD.test(value)) return value;
  const escape = (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(UNPRINTABLE, escape);
}
