import { chartJob } from '../chart-job.ts';

export default chartJob('nftables', 1);
