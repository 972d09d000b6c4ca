// Types for the JSDoc comments in static/. Those of the server's answers mirror views.py.

/** In seconds. */
type Span = { start: number; end: number };
type ScoredSpan = Span & { score: number };
type Moment = ScoredSpan & { votes: [voter: number, start: number, end: number][] };
/** A row of a list. Those of an archive name their file. */
type ListedMoment = ScoredSpan & { voteCount?: number; file?: string; startTime?: StartTime };
/** The wall clock at a recording's start, in milliseconds as if it were UTC, and the stated zone. */
type StartTime = { milliseconds: number; zone: string };
type PackedSeries = { start: number; rate: number; rows: number; bytes: string };
type Series = import("./static/series.js").Series;
type Member = { name: string; family: string; spans: [start: number, end: number, score: number][] };
type AudioTrack = { channels: number; title: string; decodable: boolean };
type AudioSelection = { track: number | null; channel: number | null };

type Overview = {
  name: string;
  duration: number;
  rate: number;
  startTime: StartTime | null;
  selection: string;
  tracks: AudioTrack[];
  notices: string[];
  waveform: PackedSeries;
};

/** The first three come only with the first answer to a query. */
type Answer = {
  query?: string;
  notes?: string[];
  members?: Member[];
  voters: string[];
  curves: PackedSeries;
  moments: (Moment & ListedMoment)[];
};

/** A query on the timeline. It has the fields of its answer once that has come. */
type Search = Partial<Omit<Answer, "curves">> & {
  text: string;
  colour: string;
  curves?: Series;
  /** The options that it was last answered under. */
  stamp?: string;
  /** What to select once it is answered. */
  target?: Span;
};

type Ranking = {
  threshold: number;
  coverage: string;
  notes: string[];
  notices: string[];
  files: { name: string; startTime: StartTime | null }[];
  moments: [file: number, start: number, end: number, score: number, voteCount: number][];
};

/** A row of the timeline, in pixels below the ruler. */
type Row = { top: number; height: number; kind?: string; search?: Search; member?: Member };
/** `pixel` is the seconds that one pixel spans. */
type Viewport = { view: Span; width: number; pixel: number };

type PanelHooks = {
  spectrogram(view: Span): PackedSeries | Promise<PackedSeries>;
  play?(span: Span): unknown;
  membersChanged?(): void;
  thresholdChanged?(): void;
};

type QueueMessage = { msg: string; rank?: number; progress_data?: { index: number; length: number }[] };

/** What routes.py gives the served page. */
type HostData = {
  encoders: { name: string; terms: string; threshold: number; iou: number; members: number }[];
  examples: { file: string; title: string; queries: { query: string }[] }[];
  archive: string | null;
  exports: Record<string, [title: string, suffix: string, severalFiles: boolean]>;
  queries: number;
  bytes: number;
  hours: number;
  jobs: Record<string, number>;
};

/** What standalone.py gives the stand-alone page. */
type StandaloneData = {
  encoder: string;
  threshold: number;
  recording: Overview;
  spectrogram: PackedSeries;
  answers: Answer[];
};

type Controls = Record<"file" | "iou" | "query" | "spectrogram" | "threshold" | "wbf", HTMLInputElement> &
  Record<"clock" | "iou-value" | "threshold-value", HTMLOutputElement> &
  Record<"audio" | "encoder", HTMLSelectElement> &
  Record<"export" | "export-hits", HTMLDetailsElement> &
  Record<"fusion", HTMLFormElement>;
type ElementById = <Id extends string>(id: Id) => Id extends keyof Controls ? Controls[Id] : HTMLElement;

declare const Plotly: { react(node: HTMLElement, data: object[], layout: object, config: object): void };
