import type { Mutation } from '../loader/mutations.js';

export const GEO_MUTATIONS: Record<string, Mutation> = {};
