/** CoreDNS comes first, since one among the replicas is enough for its incidents to be possible. */
export const PROGRAMS = ['CoreDNS', 'truename'] as const;

export type Program = (typeof PROGRAMS)[number];
