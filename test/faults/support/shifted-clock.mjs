// Loaded into a program with --import. It shifts Date.now by the milliseconds in a file, which it reads on SIGUSR2.
import { readFileSync } from 'node:fs';

const trueNow = Date.now;
let errorMs = 0;

function readError() {
  errorMs = Number(readFileSync(process.env.CLOCK_ERROR_FILE, 'utf8'));
}

readError();
process.on('SIGUSR2', readError);
Date.now = () => trueNow() + errorMs;
