import type { Clock } from '../../base/clock.ts';
import { EndpointIndex } from './endpoint-index.ts';
import { Grace, type GraceContext } from './grace.ts';
import type { Changes } from './keys.ts';
import { ServiceTable } from './service-table.ts';

/** Services with their endpoints. A store has one for the cluster's own and one for ServiceImports. */
export class Directory {
  readonly services: ServiceTable;
  readonly endpoints: EndpointIndex;
  readonly grace: Grace;

  constructor(clock: Clock, changes: Changes, podsAt: GraceContext['podsAt']) {
    this.services = new ServiceTable(changes, (id) => this.grace.serviceEnded(id));
    this.endpoints = new EndpointIndex(changes);
    const serviceOf: GraceContext['serviceOf'] = (id) => this.services.get(id)?.service;
    this.grace = new Grace({ clock, index: this.endpoints, serviceOf, podsAt });
  }
}
