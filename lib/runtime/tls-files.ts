import { createPrivateKey, X509Certificate, type KeyObject } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import type { TlsConfig } from './config.js';
import { messageOf, SetupError } from './errors.js';

const SERVER_AUTH = '1.3.6.1.5.5.7.3.1';
const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';

/** PEM, as `node:tls` takes it. */
export interface TlsFiles {
  readonly cert: string;
  readonly key: string;
  readonly ca: string;
}

/** As its common name or as a DNS name, with no wildcard. */
export function isIssuedTo(certificate: X509Certificate, name: string): boolean {
  return name !== '' && certificate.checkHost(name, { subject: 'always', wildcards: false }) !== undefined;
}

export function namesIn({ subject, subjectAltName }: X509Certificate): string {
  // The subject is undefined if it is empty.
  return [subject, subjectAltName].filter(Boolean).join(', ').replaceAll('\n', ', ');
}

/** The file's blocks of one kind, whatever its encoding, its line ends, its indentation and the text around them. */
async function readBlocks(label: string, file: string, kind: string): Promise<string[]> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new SetupError(`cannot read ${label}: ${messageOf(error)}`);
  });
  const text = bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf16le' : 'utf8');
  const begin = `-----BEGIN [A-Z ]*${kind}-----`;
  const blocks = text.match(new RegExp(`${begin}[^]*?-----END [A-Z ]+-----`, 'g')) ?? [];
  if (blocks.length < (text.match(new RegExp(begin, 'g')) ?? []).length) throw new SetupError(`${label} is cut short`);
  if (blocks.length === 0) throw new SetupError(`${label} holds no ${kind.toLowerCase()} in PEM format`);
  return blocks.map((block) => block.replace(/\s*[\r\n]\s*/g, '\n'));
}

async function readCertificates(label: string, file: string): Promise<X509Certificate[]> {
  return (await readBlocks(label, file, 'CERTIFICATE')).map((block, index) => {
    try {
      return new X509Certificate(block);
    } catch {
      throw new SetupError(`certificate ${index + 1} in ${label} is damaged`);
    }
  });
}

async function readKey(label: string, file: string): Promise<KeyObject> {
  const [block = ''] = await readBlocks(label, file, 'PRIVATE KEY');
  if (/^(-----BEGIN |Proc-Type: 4,)ENCRYPTED/m.test(block)) {
    throw new SetupError(`${label} is encrypted: take its passphrase off, with "openssl pkey"`);
  }
  try {
    return createPrivateKey(block);
  } catch {
    throw new SetupError(`the key in ${label} is damaged`);
  }
}

/** One of them has to be valid now. A file may still hold others that have run out. */
function currentOf(label: string, certificates: readonly X509Certificate[]): X509Certificate {
  let problem = '';
  for (const certificate of certificates) {
    const { validFrom, validTo } = certificate;
    if (Date.now() > Date.parse(validTo)) problem = `expired on ${validTo}`;
    else if (Date.now() < Date.parse(validFrom)) problem = `is not valid until ${validFrom}`;
    else return certificate;
  }
  throw new SetupError(`the certificate in ${label} ${problem}`);
}

/** For a node that both calls and is called, as `name`. Undefined if TLS is not set. */
export async function readTlsFiles({ tlsCert, tlsKey, tlsCa }: TlsConfig, name: string): Promise<TlsFiles | undefined> {
  if (!tlsCert && !tlsKey && !tlsCa) return undefined;
  if (!tlsCert || !tlsKey || !tlsCa) {
    const missing = tlsCert ? (tlsKey ? 'ca' : 'key') : 'cert';
    throw new SetupError(`--tls-${missing} is missing: TLS needs --tls-cert, --tls-key and --tls-ca`);
  }
  const [certLabel, keyLabel, caLabel] = [`--tls-cert ${tlsCert}`, `--tls-key ${tlsKey}`, `--tls-ca ${tlsCa}`];
  const chain = await readCertificates(certLabel, tlsCert);
  const key = await readKey(keyLabel, tlsKey);
  const authorities = await readCertificates(caLabel, tlsCa);
  const matching = chain.filter((certificate) => certificate.checkPrivateKey(key));
  if (matching.length === 0) throw new SetupError(`${keyLabel} is not the key of any certificate in ${certLabel}`);
  const own = currentOf(certLabel, matching);
  currentOf(caLabel, authorities);
  if (!isIssuedTo(own, name)) {
    throw new SetupError(`${certLabel} must have ${name} as its common name or a DNS name, but has ${namesIn(own)}`);
  }
  const usages = own.keyUsage as string[] | undefined;
  if (usages && !(usages.includes(SERVER_AUTH) && usages.includes(CLIENT_AUTH))) {
    throw new SetupError(`the extended key usage of ${certLabel} must have both serverAuth and clientAuth`);
  }
  const files = {
    cert: [own, ...chain.filter((certificate) => !matching.includes(certificate))].join(''),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    ca: authorities.join(''),
  };
  try {
    createSecureContext(files);
  } catch (error) {
    throw new SetupError(`cannot use ${certLabel}: ${messageOf(error)}`);
  }
  return files;
}
