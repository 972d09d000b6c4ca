// Types for the JSDoc comments in static/. They mirror work.py, views.py and blocks.py.

/** In seconds. */
type Span = { start: number; end: number };
type Place = Span & { file: string };

// The visitor's work

type Source = { kind: "upload" | "example" | "archive"; name: string; size: number; token: string };
type Clip = { source: number; file: string; start: number; end: number | null; digest?: string };
type Verdict = "accepted" | "rejected";
type Mark = Place & { id: string; verdict: Verdict; found: Span | null; score: number; label: string; digest: string };
type Query = {
  id: number;
  name: string;
  text: string;
  like: Clip[];
  unlike: Clip[];
  sound: number | null;
  threshold: number | null;
  marks: Mark[];
  outdated: Mark[];
  label: string | null;
};
type Truth = { name: string; labels: { text: string; file: string; windows: [number, number][] }[]; notices: string[] };
type Edits = { merge: number; min_length: number; handles: number; invert: boolean };
type Work = {
  kind: "review";
  version: number;
  sources: Source[];
  encoder: string;
  track: number | null;
  channel: number | null;
  without: string[];
  iou: number | null;
  method: string;
  edits: Edits;
  fps: number | null;
  queries: Query[];
  truth: Truth | null;
};

/** How the work is shown. It is kept through a reload, but is no part of a saved review. */
type Display = {
  focus: number | null;
  selected: (Place & { id: string }) | null;
  /** The recording on the timeline. */
  file: string;
  /** Null for all of it. */
  view: Span | null;
  sort: string;
  by: string;
  grid: boolean;
  guesses: boolean;
  spectrogram: boolean;
  curves: boolean;
  unfolded: Record<string, boolean>;
};
type Saved = { id: string; time: number; work: Work; display: Display };

// The server's answers

/** The wall clock at a recording's start, in milliseconds as if it were UTC, and the stated zone. */
type StartTime = { milliseconds: number; zone: string };
type PackedSeries = { start: number; rate: number; rows: number; bytes: string };
type Overview = {
  name: string;
  duration: number;
  rate: number;
  startTime: StartTime | null;
  selection: string;
  tracks: { channels: number; title: string; decodable: boolean }[];
  notices: string[];
  waveform: PackedSeries;
  /** Given while only the first `duration` seconds are encoded. */
  partial?: true;
};
type Candidate = Place & { score: number; votes: number; right?: boolean; mark?: string; verdict?: string };
type Ranking = {
  members: number;
  fusion: string;
  notes: string[];
  coverage: string;
  passedOver: string[];
  files: { name: string; startTime: StartTime | null }[];
  /** By file, for the archive's. The stand-alone page has none. */
  digests?: Record<string, string>;
  moments: Candidate[];
  truth: { label: string; windows: (Place & { foundAt: number | null })[]; marks: Record<string, boolean> } | null;
};
type Member = {
  name: string;
  family: string;
  spans: [start: number, end: number, score: number][];
  curve: number | null;
};
type Parts = {
  overview: Overview;
  preview: Overview;
  survey: string;
  ranking: Ranking;
  consensus: {
    voters: string[];
    curves: PackedSeries;
    moments: (Span & { votes: [voter: number, start: number, end: number][] })[];
  };
  members: { families: Record<string, string>; curves: PackedSeries; members: Member[] };
  ious: Record<string, number>;
  edited: Place[];
  counts: { figure: { data: any[]; layout: any }; undated: number };
  sounds: { name: string; share: number }[];
  likenesses: string[];
  spectrogram: PackedSeries[];
  tiles: PackedSeries[];
  export: string;
};
type Reply = { value?: any; error?: string; again?: boolean };
/** `scope` tells what it is about, and `stamp` all that it depends on. */
type Answer = Reply & { scope?: string; stamp?: string; places?: Place[]; stopped?: boolean };
type EventName = "encode" | "survey" | "answer" | "export";
type Need = {
  key: string;
  event: EventName;
  scope: string;
  stamp: string;
  queries: Query[];
  request: { part: keyof Parts; file: string; places?: Place[]; label?: string; by?: string; kind?: string };
};
type Progress = { done: number; total: number; preview?: number | null };
type Job = {
  event: EventName;
  lastMessage: number;
  onProgress(progress: Progress): void;
  end(answers: Record<string, Reply> | null): void;
};

// The page

/** A row of the list: a candidate or a mark. */
type Row = Place & {
  id: string;
  score: number;
  votes: number | null;
  found: Span | null;
  label: string;
  verdict?: string;
  right?: boolean;
};

type State = Display & {
  host: Host;
  /** Names the work in the browser's storage. */
  id: string;
  work: Work | null;
  /** The query that was on show before the one in `focus`. */
  previous: number | null;
  undo: Query[][];
  redo: Query[][];
  answers: Record<string, Answer>;
  /** What the server is busy with. */
  running: Partial<Record<EventName, { need: Need; progress: Progress | null }>>;
  /** Whether any answer on the screen is out of date. */
  stale: boolean;
  /** The latest wish to play something. */
  cue: (Place & { reveal?: boolean }) | null;
  stretch: Span | null;
  /** How many matches and guesses the list holds. */
  shown: { matches: number; guesses: number };
  sliding: boolean;
  exporting: string | null;
  uploading: { id: string; name: string; share?: number } | null;
  /** Seconds of the take, or "starting" while the browser asks for permission. */
  microphone: number | "starting" | null;
  offline: boolean;
  notice: string | null;
  dark: boolean;
  narrow: boolean;
  plotly: boolean;
};

type Host = {
  encoders: { name: string; terms: string; threshold: number; iou: number }[];
  examples: { file: string; title: string; queries: { query: string }[] }[];
  archive: string | null;
  exports: Record<string, [title: string, suffix: string]>;
  ticks: [hertz: number, height: number][];
  plotly: string;
  version: number;
  queries: number;
  clips: number;
  bytes: number;
  hours: number;
  /** False in the stand-alone page. */
  served: boolean;
};

/** A band of the timeline, in pixels below the ruler. */
type Band = { kind: string; top: number; height: number; query?: Query; member?: Member; label?: string };
/** `pixel` is the seconds that one pixel spans. */
type Viewport = { view: Span; width: number; pixel: number };

/** What `gr.HTML` hands to its script. A server function gives undefined if the call failed. */
type Gradio = {
  trigger(event: string, data?: object): void;
  props: { value: string };
  watch(prop: string, callback: () => void): void;
  upload(file: File): Promise<{ path: string }>;
  server: Record<string, (values: object) => Promise<Reply | undefined>>;
};

type Inputs = "file" | "iou" | "query" | "spectrogram" | "curves" | "threshold" | "label" | "wbf" | "nms";
type Controls = Record<Inputs | keyof Edits | "fps", HTMLInputElement> &
  Record<"audio" | "encoder" | "sort" | "by" | "truth-label", HTMLSelectElement> &
  Record<"export" | "coverage" | "guesses", HTMLDetailsElement> &
  Record<"undo" | "redo" | "choose" | "reset" | "threshold-reset" | "stop", HTMLButtonElement>;
type ElementById = <Id extends string>(id: Id) => Id extends keyof Controls ? Controls[Id] : HTMLElement;

declare const MARKUP: string;
declare const Plotly: { react(node: HTMLElement, data: object[], layout: object, config: object): void };
