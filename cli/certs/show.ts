import type { X509Certificate } from 'node:crypto';
import { counted } from '../../lib/runtime/counted.js';
import { isUsableFor, readCertificates } from '../../lib/runtime/tls-files.js';

const DAY_MS = 86_400_000;

export interface Summary {
  readonly file: string;
  readonly subject: string;
  readonly names: string[];
  readonly uses: string[];
  readonly issuer: string;
  readonly validFrom: string;
  readonly validTo: string;
  /** Whole days. Below 0 once it has expired. */
  readonly daysLeft: number;
  readonly sha256: string;
}

/** A name that is empty is undefined. */
function inOneLine(name: string | undefined): string {
  return name?.replaceAll('\n', ', ') ?? '';
}

export function summarise(file: string, certificate: X509Certificate): Summary {
  const ends = (['server', 'client'] as const).filter((end) => isUsableFor(certificate, `${end}Auth`));
  return {
    file,
    subject: inOneLine(certificate.subject),
    names: certificate.subjectAltName?.split(', ').map((name) => name.replace(/^(DNS|IP Address):/, '')) ?? [],
    uses: certificate.ca ? ['authority'] : ends,
    issuer: inOneLine(certificate.issuer),
    validFrom: new Date(certificate.validFrom).toISOString(),
    validTo: new Date(certificate.validTo).toISOString(),
    daysLeft: Math.floor((Date.parse(certificate.validTo) - Date.now()) / DAY_MS),
    sha256: certificate.fingerprint256,
  };
}

export async function summariesOf(file: string): Promise<Summary[]> {
  return (await readCertificates(file, file)).map((certificate) => summarise(file, certificate));
}

export function linesOf({
  file,
  subject,
  names,
  uses,
  issuer,
  validFrom,
  validTo,
  daysLeft,
  sha256,
}: Summary): string[] {
  const left = daysLeft < 0 ? 'EXPIRED' : `${counted(daysLeft, 'day')} left`;
  const rows = {
    subject,
    names: names.join(', '),
    uses: uses.join(', '),
    issuer,
    valid: `${validFrom} to ${validTo} (${left})`,
    'SHA-256': sha256,
  };
  return [file, ...Object.entries(rows).flatMap(([name, value]) => (value ? [`  ${name.padEnd(9)}${value}`] : []))];
}
