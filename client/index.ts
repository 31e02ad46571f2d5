export { Client, type ClientOptions } from './client.js';
export type { Consumer, ConsumerOptions, SubscriptionType } from './consumer.js';
export { ClientError, type ClientErrorCode } from './errors.js';
export { MessageId } from './message-id.js';
export type { Message, OutgoingMessage, Position, ReceiveOptions } from './message.js';
export type { Producer, ProducerOptions } from './producer.js';
export type { Reader, ReaderOptions } from './reader.js';
