// To word a failed `assert(value)`, Node 20 parses the caller's file at the column that tsx's output has. That is the
// wrong place, and can take minutes, with no time-out able to fire. So tests get an assert that always has a message.
import strict from 'node:assert/strict';

function ok(value: unknown, message?: string | Error): void {
  if (!value) strict.fail(message ?? `expected a truthy value, not ${String(value)}`);
}

export default Object.assign(ok, strict, {
  ok,
});
