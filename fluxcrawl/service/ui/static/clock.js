// The service's time. Its moments are compared with it, since this machine's clock may be off.

const TOLERANCE_MS = 3000; // A Date header has whole seconds, and is renewed only now and then.
let offsetMs = 0;

export const now = () => Date.now() + offsetMs;

export function setClock(dateHeader) {
  const differenceMs = Date.parse(dateHeader) - now();
  if (Math.abs(differenceMs) > TOLERANCE_MS) offsetMs += differenceMs;
}
