// Once a V8 flag differs from its default, Node compiles its own modules anew. So the large ones are loaded first.
import 'node:child_process';
import 'node:crypto';
import 'node:dns';
import 'node:http2';
import 'node:https';
import 'node:zlib';
import { setFlagsFromString } from 'node:v8';

/** Keeps it from growing. All that is made while code loads stays alive, which V8 would take for a reason to. */
export function holdYoungGeneration(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}

export function releaseYoungGeneration(): void {
  setFlagsFromString('--semi-space-growth-factor=2');
}
