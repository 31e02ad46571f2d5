import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';

/** Makes a key and a certificate with openssl, as `NAME.key` and `NAME.pem`. Without an issuer, it is an authority. */
export function certify(folder: string, name: string, issuer?: string, altName = `DNS:${name}`) {
  const signed = [
    ...['-CA', `${issuer ?? ''}.pem`, '-CAkey', `${issuer ?? ''}.key`],
    ...['-addext', `subjectAltName=${altName}`, '-addext', 'basicConstraints=CA:FALSE'],
  ];
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
  const args = ['req', '-x509', ...key, '-subj', `/CN=${name}`, '-out', `${name}.pem`, ...(issuer ? signed : [])];
  execFileSync('openssl', args, { cwd: folder, stdio: 'pipe' });
  const read = (ending: string) => readFileSync(path.join(folder, `${name}.${ending}`), 'utf8');
  return { cert: read('pem'), key: read('key') };
}
