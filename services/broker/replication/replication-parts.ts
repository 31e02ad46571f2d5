import type { Region } from '../../../lib/metadata/region.js';
import type { Catalog } from '../catalog.js';
import type { TopicRegistry } from '../ownership/topic-registry.js';
import type { FeedLinks } from './feed-links.js';

export interface ReplicationParts {
  readonly region: Region;
  readonly topics: TopicRegistry;
  readonly catalog: Catalog;
  readonly feedLinks: FeedLinks;
}
