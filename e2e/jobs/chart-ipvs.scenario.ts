import { chartJob } from '../chart-job.ts';

export default chartJob('ipvs', 1);
