// Uploads a log, bounds a sequence and verifies its certificate.
// `npm install && npm run build` makes the types from the OpenAPI document; then `node main.js LOG`.
import { openAsBlob } from "node:fs";
import createClient from "openapi-fetch";
import type { paths } from "./cautio.js";

const { CAUTIO_URL = "http://127.0.0.1:8000", CAUTIO_API_KEY } = process.env;
const headers = CAUTIO_API_KEY ? { Authorization: `Bearer ${CAUTIO_API_KEY}` } : {};
const cautio = createClient<paths>({ baseUrl: CAUTIO_URL, headers });

function answerOf<T>({ data, error }: { data?: T; error?: { detail: string } }): T {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

const form = new FormData();
form.set("file", await openAsBlob(process.argv[2]), "log");
// The generated type of a file is a string, so the form goes in through the serializer.
const upload = { body: { file: "" }, bodySerializer: () => form };
const { id: dataset } = answerOf(await cautio.POST("/v1/datasets", upload));

const { lower_bound, upper_bound, certificate } = answerOf(
  await cautio.POST("/v1/bounds", {
    body: {
      dataset,
      lipschitz: { dynamics: 0.85, reward: 1.2 },
      initial_state: [0.22, 0.27],
      actions: ["dose", "rest"],
      upper: true,
    },
  }),
);

const proof = { body: { dataset, certificate: certificate! } };
const { valid } = answerOf(await cautio.POST("/v1/certificates/verify", proof));
console.log(JSON.stringify({ lower_bound, upper_bound, valid }));
