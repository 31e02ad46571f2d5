import { z } from 'zod';

const HOST = String.raw`(\[[\da-fA-F:.]+\]|[\w.-]+)`;
const URL_LENGTH_MAX = 2048;

/** Of one host or several. Admin clients send an empty text for none. */
function urlSchema(scheme: string, port: string, example: string): z.ZodOptional<z.ZodType<string | undefined>> {
  const pattern = new RegExp(`^(${scheme}://${HOST}${port}(,${HOST}${port})*/?)?$`);
  return z
    .string()
    .max(URL_LENGTH_MAX)
    .regex(pattern, `must look like ${example}`)
    .nullable()
    .transform((url) => (url ? url.replace(/\/$/, '') : undefined))
    .optional();
}

const PORT = String.raw`(:\d{1,5})`;

/** A broker's URL needs its port, since clients assume none in a redirect. */
export const clusterUrlsSchema = z.object({
  serviceUrl: urlSchema('http', `${PORT}?`, 'http://host:8080'),
  serviceUrlTls: urlSchema('https', `${PORT}?`, 'https://host:8443'),
  brokerServiceUrl: urlSchema('pulsar', PORT, 'pulsar://host:6650'),
  brokerServiceUrlTls: urlSchema(String.raw`pulsar\+ssl`, PORT, 'pulsar+ssl://host:6651'),
});

/** Without those that are not set. */
export function givenUrls(fields: object | undefined): Record<string, string> {
  const isGiven = (entry: [string, unknown]): entry is [string, string] =>
    entry[0] in clusterUrlsSchema.shape && typeof entry[1] === 'string';
  return Object.fromEntries(Object.entries(fields ?? {}).filter(isGiven));
}
