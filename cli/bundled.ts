/** The commands that run from a bundle each, made of the file of the same name in `entries/`. */
export const BUNDLED_COMMANDS = ['broker', 'bookie', 'replicator', 'offloader', 'worker', 'standalone', 'local'];
