// Once a V8 flag differs from its default, Node compiles its own modules anew. So the large ones are loaded first.
import 'node:child_process';
import 'node:crypto';
import 'node:dns';
import 'node:http2';
import 'node:https';
import 'node:zlib';
import { setFlagsFromString } from 'node:v8';

/** Whatever loading makes stays alive, which V8 takes for a reason to grow the young generation to 32 MB. */
export function holdYoungGeneration(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}

/** Code that runs only while loading is not worth optimising. */
export function beginLoading(): void {
  holdYoungGeneration();
  setFlagsFromString('--no-turbofan');
}

export function endLoading(): void {
  setFlagsFromString('--semi-space-growth-factor=2 --turbofan');
}
