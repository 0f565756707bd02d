// Small simulated logs. Each is uploaded like any other file.

/** Evenly spread numbers in [0, 1), the same on every machine. */
const spread = (i, axis) => (0.5 + i * [0.7548776662, 0.569840291, 0.6180339887][axis]) % 1;
const csv = (header, rows) => [header, ...rows].join("\n");

function dosing() {
  const rows = Array.from({ length: 240 }, (_, i) => {
    const [level, response, dose] = [spread(i >> 1, 0), spread(i >> 1, 1), i % 2];
    const next = [0.5 * level + 0.45 * dose, 0.6 * response + 0.35 * Math.sin(level)];
    return [level, response, dose ? "dose" : "rest", 0.3 * response - Math.abs(level - 0.55) - 0.15 * dose, ...next];
  });
  return csv("level,response,action,reward,next_level,next_response", rows);
}

function pendulum() {
  const rows = Array.from({ length: 1500 }, (_, i) => {
    const [angle, speed, push] = [3 * spread(i, 0) - 1.5, 4 * spread(i, 1) - 2, (i % 3) - 1];
    const next = [angle + 0.25 * speed, speed + 0.25 * (push - Math.sin(angle))];
    return [angle, speed, ["left", "wait", "right"][push + 1], -(angle ** 2) - 0.1 * speed ** 2 - 0.1 * push ** 2, ...next];
  });
  return csv("angle,speed,action,reward,next_angle,next_speed", rows);
}

export const EXAMPLES = {
  Dosing: {
    text: dosing,
    question: { lipschitz: { dynamics: 0.8, reward: 1.1 }, initial_state: [0.22, 0.27], horizon: 2 },
  },
  "Pendulum, with curvature": {
    text: pendulum,
    question: {
      lipschitz: { dynamics: 1.2, reward: 3.1 },
      curvature: { dynamics: 0.25, reward: 2 },
      region: { low: [-1.5, -2], high: [1.5, 2] },
      reward_range: { low: -20, high: 0 },
      initial_state: [0.5, 1],
      horizon: 4,
    },
  },
};
