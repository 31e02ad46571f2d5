/// <reference types="node" preserve="true" />
export type { Batching } from './batcher.js';
export { Client, type ClientOptions } from './client.js';
export type { ClusterOptions } from './cluster.js';
export type { Consumer } from './consumer.js';
export type { TlsOptions } from './credentials.js';
export type { DeadLetterOptions } from './dead-letters.js';
export type { Compression } from './entry-writer.js';
export { ClientError, type ClientErrorCode } from './errors.js';
export type { FailoverOptions } from './failover.js';
export { MessageId } from './message-id.js';
export type { Message, OutgoingMessage, Position, ReceiveOptions } from './message.js';
export type { AccessMode } from './partition-producer.js';
export type { Producer, ProducerOptions } from './producer.js';
export type { Reader, ReaderOptions } from './reader.js';
export type { ConsumerOptions, SubscriptionType } from './subscription.js';
export type { TableView, TableViewOptions } from './table-view.js';
