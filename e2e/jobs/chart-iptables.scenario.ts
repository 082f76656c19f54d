import { chartJob } from '../chart-job.ts';

export default chartJob('iptables', 10);
