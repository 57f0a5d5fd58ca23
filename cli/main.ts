#!/usr/bin/env node
import { runProgram } from '../common/program.js';
import { buildProgram } from './frame/program.js';

await runProgram(await buildProgram(process.argv.slice(2)));
