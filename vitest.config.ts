import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    // One more than the cores of a small machine: the end-to-end tests spend much of their time waiting.
    maxWorkers: 3,
    // The built code runs in Node itself, untransformed, as it does for a user.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      {
        extends: true,
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/e2e/**'],
          testTimeout: 120_000,
          hookTimeout: 120_000,
        },
      },
      {
        extends: true,
        test: { name: 'e2e', include: ['test/e2e/**/*.test.ts'], testTimeout: 420_000, hookTimeout: 420_000 },
      },
    ],
  },
});
