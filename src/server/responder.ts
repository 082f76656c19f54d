import type { Clock } from '../base/clock.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Query } from '../chain/query.ts';
import { headerWord, type Reply } from '../chain/reply.ts';
import { type Dependencies, Trail } from '../chain/trail.ts';
import { type AnswerTable, type Companions, NOT_FOUND } from '../table/answer-table.ts';
import { ClientClasses } from '../table/client-classes.ts';
import { ImageCompiler } from '../table/compile.ts';
import { type ImageMemory, messageSizeOf, Word } from '../table/image.ts';
import { Renderer } from '../table/render.ts';
import { Request } from '../table/request.ts';
import { type Channel, type HeldChannel, MAX_QUERY_SIZE } from '../transport/channel.ts';
import { Scheduler } from '../transport/scheduler.ts';
import { decodeMessage } from '../wire/decode.ts';
import { encodeMessage } from '../wire/encode.ts';
import type { ResourceRecord } from '../wire/message.ts';
import { rcodeNames } from '../wire/mnemonics.ts';
import { CompanionCache } from './companion-cache.ts';
import { COSTLY, CostlyTopics, topicOf } from './costly-topics.ts';
import { Panics } from './panics.ts';
import { QueryClient, queryOf } from './query-client.ts';
import type { Router } from './router.ts';
import { screen } from './screening.ts';
import { SentExchange } from './sent-exchange.ts';
import { DROPPED, outcomeOf, type Tap } from './tap.ts';
import { ZoneTransfers } from './zone-transfer.ts';

/** A hit with more octets to send than this takes its turn as a miss does. */
const LARGE_REPLY = 4096;
/** So does a late reply with more records than this. Each takes about so many bytes while it waits. */
const MANY_RECORDS = 64;
const RECORD_MEMORY = 100;

/** A query that the table could not answer. */
interface Miss {
  readonly router: Router;
  readonly query: Query;
  readonly trail: Trail;
  readonly client: QueryClient;
  readonly receivedAt: number;
}

/** Takes each message from a transport to its reply: through the answer table if it can, or else the chain. */
export class Responder {
  /** Set only while an operator watches. */
  tap: Tap | undefined = undefined;
  readonly scheduler: Scheduler;
  readonly #costlyTopics = new CostlyTopics();
  readonly #queuedAnswers = new WeakSet<readonly ResourceRecord[]>();
  readonly #runtime: Runtime;
  readonly #clock: Clock;
  readonly #table: AnswerTable | undefined;
  readonly #classes: ClientClasses | undefined;
  readonly #request = new Request();
  readonly #compiler = new ImageCompiler();
  readonly #companions = new CompanionCache();
  readonly #renderer: Renderer;
  readonly #exchange: SentExchange;
  readonly #panics: Panics;
  readonly #transfers: ZoneTransfers;
  readonly #packet = Buffer.allocUnsafeSlow(MAX_QUERY_SIZE);
  readonly #hits: Cell;
  readonly #misses: Cell;
  readonly #dropped: Family<Cell>;
  readonly #rejected: Family<Cell>;

  constructor(runtime: Runtime, table: AnswerTable | undefined) {
    this.scheduler = new Scheduler(runtime);
    this.#transfers = new ZoneTransfers(this.scheduler);
    this.#runtime = runtime;
    this.#clock = runtime.clock;
    this.#table = table;
    this.#classes = table && new ClientClasses(table, runtime.versions);
    this.#renderer = new Renderer(runtime.random);
    this.#exchange = new SentExchange(this.#request, this.#renderer);
    this.#panics = new Panics(runtime);
    const lookups = runtime.metrics.counter({
      name: 'truename_table_lookups_total',
      help: 'Queries, by whether the answer table held their reply.',
      labels: ['result'],
    });
    this.#hits = lookups.with('hit');
    this.#misses = lookups.with('miss');
    this.#dropped = runtime.metrics.counter({
      name: 'truename_queue_dropped_total',
      help: 'Queries that got no reply because the server was too busy, by reason.',
      labels: ['reason'],
    });
    this.#rejected = runtime.metrics.counter({
      name: 'truename_rejected_messages_total',
      help: 'Messages that were not acceptable queries, by the rcode sent or "dropped".',
      labels: ['outcome'],
    });
  }

  respond(router: Router, bytes: Buffer, start: number, end: number, channel: Channel, now: number): void {
    const request = this.#request;
    try {
      const isPlain = end - start <= MAX_QUERY_SIZE && request.scan(bytes, start, end);
      if (!isPlain && !this.#admit(bytes, start, end, channel)) return;
      const slot = this.#find(router, channel, now);
      if (slot !== NOT_FOUND && !this.#isLarge(slot, channel)) this.#repeat(slot, channel, now);
      else if (this.scheduler.hasTime) this.#answerNow(router, slot, channel, now);
      else this.#defer(router, slot !== NOT_FOUND, channel.hold(), now);
    } catch (error) {
      this.#panics.record(error);
    }
  }

  /** For a change of configuration: nothing stored so far can be asked for again. */
  forgetAnswers(): void {
    this.#table?.clear();
    this.#classes?.forget();
    this.#companions.clear();
  }

  #admit(bytes: Buffer, start: number, end: number, channel: Channel): boolean {
    const screening = screen(bytes, start, end);
    if (screening.verdict === 'query') {
      this.#request.adopt(bytes, start, end, screening.message);
      return true;
    }
    if (screening.verdict === 'drop') {
      this.#rejected.with('dropped').value++;
      return false;
    }
    this.#rejected.with(rcodeNames.format(screening.reply.rcode)).value++;
    this.#runtime.log.debug(`refused a message: ${screening.reason}`);
    channel.send(encodeMessage(screening.reply).copy(channel.output, channel.reserve()));
    return false;
  }

  #find(router: Router, channel: Channel, now: number): number {
    const table = this.#table;
    if (!table) return NOT_FOUND;
    const slot = table.find(router.scope, this.#request, now);
    if (slot === NOT_FOUND || table.wordAt(slot, Word.LINK) === 0) return slot;
    return (this.#classes as ClientClasses).find(slot, this.#request, channel, now);
  }

  #isLarge(slot: number, channel: Channel): boolean {
    const table = this.#table as AnswerTable;
    if (messageSizeOf(table.memory, table.imageAt(slot)) <= LARGE_REPLY) return false;
    return channel.protocol === 'tcp' || this.#request.udpSize > LARGE_REPLY;
  }

  #repeat(slot: number, channel: Channel, receivedAt: number): void {
    const table = this.#table as AnswerTable;
    this.#hits.value++;
    this.#send(table.memory, table.imageAt(slot), table.companionsAt(slot), channel, receivedAt);
  }

  #answer(router: Router, slot: number, channel: Channel, receivedAt: number): void {
    if (slot === NOT_FOUND) this.#askChain(router, channel, receivedAt);
    else this.#repeat(slot, channel, receivedAt);
  }

  #answerNow(router: Router, slot: number, channel: Channel, receivedAt: number): void {
    const startedAt = this.#clock.now();
    this.#answer(router, slot, channel, receivedAt);
    this.#charge(startedAt);
  }

  /** For work on the current request that did not go through the scheduler's queue. */
  #charge(startedAt: number): void {
    const cost = this.#clock.now() - startedAt;
    this.scheduler.charge(cost);
    if (cost >= COSTLY) this.#costlyTopics.note(topicOf(this.#request), cost);
  }

  #defer(router: Router, isLarge: boolean, channel: HeldChannel, since: number): void {
    const { bytes, start, size } = this.#request;
    const packet = bytes.toString('latin1', start, start + size);
    const topic = topicOf(this.#request);
    const queuedAt = this.scheduler.now();
    const isQueued = this.scheduler.defer({
      client: channel.clientAddress(),
      size: channel.protocol === 'udp' ? size : 0,
      isCostly: () => isLarge || this.#costlyTopics.has(topic),
      run: () => {
        if (this.scheduler.now() - queuedAt >= channel.patience) this.#dropped.with('abandoned').value++;
        else this.#answerDeferred(router, packet, topic, channel, since);
        router.pending--;
        channel.holdBack(false);
        channel.release();
      },
    });
    if (!isQueued) {
      this.#dropped.with('full').value++;
      channel.release();
      return;
    }
    router.pending++;
    channel.holdBack(true);
  }

  #answerDeferred(router: Router, packet: string, topic: number, channel: Channel, receivedAt: number): void {
    try {
      const startedAt = this.#clock.now();
      this.#reread(packet);
      const slot = this.#find(router, channel, startedAt);
      this.#answer(router, slot, channel, receivedAt);
      if (slot === NOT_FOUND) this.#costlyTopics.note(topic, this.#clock.now() - startedAt);
    } catch (error) {
      this.#panics.record(error);
    }
  }

  /** Makes a query that was admitted earlier the current request. */
  #reread(text: string): void {
    const packet = this.#packet;
    const size = packet.write(text, 'latin1');
    if (!this.#request.scan(packet, 0, size))
      this.#request.adopt(packet, 0, size, decodeMessage(packet, 0, size));
  }

  #askChain(router: Router, channel: Channel, receivedAt: number): void {
    this.#misses.value++;
    const client = new QueryClient(this.#request, channel, router.port);
    const miss: Miss = {
      router,
      query: queryOf(this.#request),
      trail: new Trail(router, client),
      client,
      receivedAt,
    };
    let reply: Reply | Promise<Reply>;
    try {
      reply = router.dispatch(miss.query, miss.trail);
    } catch (error) {
      reply = this.#panics.replyFor(error);
    }
    if (reply instanceof Promise) this.#await(miss, reply, channel.hold());
    else this.#finish(miss, reply, channel);
  }

  #await(miss: Miss, reply: Promise<Reply>, channel: HeldChannel): void {
    miss.router.pending++;
    reply.then(
      (late) => this.#takeLateReply(miss, late, channel),
      (error) => this.#resume(miss, this.#panics.replyFor(error), channel),
    );
  }

  /** One large reply may come for thousands of queries at once, and is encoded for each. */
  #takeLateReply(miss: Miss, reply: Reply, channel: HeldChannel): void {
    const { answer } = reply;
    if (answer.length > MANY_RECORDS && !this.scheduler.hasTime) {
      const isShared = this.#queuedAnswers.has(answer);
      const isQueued = this.scheduler.defer({
        client: channel.clientAddress(),
        size: miss.client.requestSize + (isShared ? 0 : answer.length * RECORD_MEMORY),
        isCostly: () => true,
        run: () => this.#resume(miss, reply, channel),
      });
      if (isQueued) {
        this.#queuedAnswers.add(answer);
        return;
      }
    }
    this.#resume(miss, reply, channel);
  }

  #resume(miss: Miss, reply: Reply, channel: HeldChannel): void {
    try {
      const startedAt = this.#clock.now();
      this.#reread(miss.client.packet);
      this.#finish(miss, reply, channel);
      this.#charge(startedAt);
    } catch (error) {
      this.#panics.record(error);
    }
    miss.router.pending--;
    channel.release();
  }

  #finish(miss: Miss, reply: Reply, channel: Channel): void {
    if (reply.dropped) {
      this.tap?.(channel.clientAddress(), miss.query.name, miss.query.type, DROPPED);
      this.#observe(miss.trail.dependencies, channel, miss.receivedAt, this.#clock.now());
      return;
    }
    const { router, query, trail, receivedAt } = miss;
    const { dependencies } = trail;
    const compiler = this.#compiler;
    router.report(query, reply, trail, this.#panics);
    if (reply.transfer) {
      this.#transfer(miss, reply, reply.transfer, channel);
      return;
    }
    compiler.compile(query, reply, dependencies);
    if (compiler.repeatable) this.#store(router, dependencies, channel);
    this.#send(compiler.memory, 0, dependencies, channel, receivedAt);
  }

  /** The image that was compiled last. */
  #store(router: Router, dependencies: Dependencies, channel: Channel): void {
    const { classes } = dependencies;
    if (!this.#table) return;
    const { memory } = this.#compiler;
    const companions = this.#companions.of(dependencies);
    if (classes)
      this.#classes?.store(
        router.scope,
        this.#request,
        channel,
        classes,
        memory,
        companions,
        this.#clock.now(),
      );
    else this.#table.store(router.scope, this.#request, memory, companions);
  }

  #transfer(miss: Miss, reply: Reply, records: Iterable<ResourceRecord>, channel: Channel): void {
    const { router, query, trail, client, receivedAt } = miss;
    // Over UDP, an empty truncated reply sends the client to TCP.
    const overUdp = channel.protocol === 'udp';
    this.#compiler.compile(query, { ...reply, truncated: overUdp }, trail.dependencies);
    if (overUdp) {
      this.#send(this.#compiler.memory, 0, trail.dependencies, channel, receivedAt);
      return;
    }
    // Rendered but not sent, so that observers have sizes to read.
    this.#renderer.render(
      this.#compiler.memory,
      0,
      this.#request,
      true,
      0,
      0,
      channel.output,
      channel.reserve(),
    );
    this.#observe(trail.dependencies, channel, receivedAt, this.#clock.now());
    const held = channel.hold();
    router.pending++;
    this.#transfers
      .send(records, client.request, headerWord(query, reply), held)
      .catch((error) => this.#panics.record(error))
      .finally(() => {
        router.pending--;
        held.release();
      });
  }

  #send(
    memory: ImageMemory,
    image: number,
    companions: Companions,
    channel: Channel,
    receivedAt: number,
  ): void {
    const now = this.#clock.now();
    const serial = companions.serialSource?.serial ?? 0;
    const overTcp = channel.protocol === 'tcp';
    const to = channel.reserve();
    const size = this.#renderer.render(
      memory,
      image,
      this.#request,
      overTcp,
      serial,
      now,
      channel.output,
      to,
    );
    channel.send(size);
    this.tap?.(channel.clientAddress(), this.#request.name(), this.#request.type, outcomeOf(memory, image));
    this.#observe(companions, channel, receivedAt, now, to, size);
  }

  #observe(
    { observers }: Companions,
    channel: Channel,
    receivedAt: number,
    finishedAt: number,
    at = 0,
    size = 0,
  ): void {
    const exchange = this.#exchange;
    exchange.channel = channel;
    exchange.receivedAt = receivedAt;
    exchange.finishedAt = finishedAt;
    exchange.replyStart = at;
    exchange.replyEnd = at + size;
    for (const observer of observers) observer(exchange);
  }
}
