import { readFileSync } from 'node:fs';
import { parseDocument, type Document, type YAMLError } from 'yaml';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';

export function cannotRead(file: string, error: unknown): SetupError {
  return new SetupError(`cannot read ${file}: ${messageOf(error).replace(/:?\n.*/s, '')}`);
}

/** Text that is pasted from a web page has these. They look like spaces, and the parser's own message does not name them. */
function oddSpaceIn(text: string, { linePos }: YAMLError): Error | undefined {
  const number = linePos?.[0].line ?? 0;
  const hasOne = text.split('\n')[number - 1]?.includes('\u00a0');
  return hasOne ? new Error(`line ${number} has a non-breaking space: type a plain one`) : undefined;
}

/** The document keeps the comments, for writing the file again. Its `content` has a Map for each mapping. */
export function readYaml(file: string, bytes?: Buffer): { document: Document; content: unknown } {
  try {
    // The parser takes a lone CR for text, so a first comment would swallow the file.
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes ?? readFileSync(file)).replace(/\r\n?/g, '\n');
    // Scalars stay text, as in a flag: YAML's own types would make zone 01 the number 1.
    const document = parseDocument(text, { schema: 'failsafe', customTags: ['null'], merge: true, logLevel: 'error' });
    if (document.errors[0]) throw oddSpaceIn(text, document.errors[0]) ?? document.errors[0];
    return { document, content: document.toJS({ mapAsMap: true }) };
  } catch (error) {
    throw cannotRead(file, error);
  }
}
